# An HMM of 256 states on the Penn Treebank, beside the class bigram model that it starts from.
train: ptb.train.txt
valid: ptb.valid.txt
test: ptb.test.txt
models:
  class bigram: {class_path: seqprob.ClassLM, init_args: {classes: 256, order: 2}}
  HMM: {class_path: seqprob.HMM, init_args: {states: 256, iterations: 15}}
