# The five neural architectures, with their defaults, on the Penn Treebank.
train: ptb.train.txt
valid: ptb.valid.txt
test: ptb.test.txt
models:
  Kneser-Ney 5-gram: {class_path: seqprob.NGramLM, init_args: {order: 5}}
  log-bilinear: {class_path: seqprob.NeuralLM, init_args: {architecture: lbl}}
  feed-forward: {class_path: seqprob.NeuralLM, init_args: {architecture: feedforward}}
  RNN: {class_path: seqprob.NeuralLM, init_args: {architecture: rnn}}
  LSTM: {class_path: seqprob.NeuralLM, init_args: {architecture: lstm}}
  Transformer: {class_path: seqprob.NeuralLM, init_args: {architecture: transformer}}
