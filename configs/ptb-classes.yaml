# Class-based models on the Penn Treebank, alone and mixed with Kneser-Ney.
train: ptb.train.txt
valid: ptb.valid.txt
test: ptb.test.txt
models:
  bigram of 256 classes:
    class_path: seqprob.ClassLM
    init_args: {classes: 256, order: 2, sweeps: 30}
  KN5: {class_path: seqprob.NGramLM, init_args: {order: 5}}
  "{classes} classes":
    class_path: seqprob.ClassLM
    init_args: {order: 5}
    sweep: {classes: [100, 256, 600]}
  KN5 + classes: {mix: [KN5, "{classes} classes"]}
  # One discount for each order is worse alone, and better in a mixture.
  "{classes} classes to mix":
    class_path: seqprob.ClassLM
    init_args: {order: 5, smoothing: kneser_ney, sweeps: 30}
    sweep: {classes: [100, 256, 600]}
    listed: false
  KN5 + classes, tuned: {mix: [KN5, "{classes} classes to mix"], init_args: {by_context: true}}
