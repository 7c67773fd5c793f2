# The four families on the Penn Treebank. Paths are relative to the working folder.
train: ptb.train.txt
valid: ptb.valid.txt
test: ptb.test.txt
models:
  Kneser-Ney 3-gram:
    class_path: seqprob.NGramLM
    init_args: {order: 3}
  Kneser-Ney 5-gram:
    class_path: seqprob.NGramLM
    init_args: {order: 5}
  HMM:
    class_path: seqprob.HMM
    init_args: {states: 64}
  class 5-gram:
    class_path: seqprob.ClassLM
    init_args: {classes: 256, order: 5}
  LSTM:
    class_path: seqprob.NeuralLM
    init_args: {architecture: lstm}
