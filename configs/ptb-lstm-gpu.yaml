# A large LSTM on the Penn Treebank as a stream, for one GPU. Its time and perplexity are unmeasured.
train: ptb.train.txt
valid: ptb.valid.txt
test: ptb.test.txt
protocol: stream
models:
  LSTM:
    class_path: seqprob.NeuralLM
    init_args:
      # The sizes and the regularisation are AWD-LSTM's (Merity et al. 2018).
      architecture: lstm
      protocol: stream
      width: 400
      layers: 3
      options: {hidden: 1150, weight_drop: 0.5, layer_dropout: 0.25}
      dropout: 0.4
      embedding_dropout: 0.1
      activation_penalty: 2.0
      temporal_penalty: 1.0
      window: 70
      candidates: 10001  # the whole vocabulary, so the loss is exact
      # About 19,000 steps of AdamW take the place of its 500 epochs of averaged SGD.
      batch_tokens: 4480
      epochs: 90
      patience: 0
      learning_rate: 0.003
      weight_decay: 0.15
      averaging: 3.0
      precision: 16-mixed
      trainer: {max_time: "00:00:07:15"}  # a slower GPU stops here, with the best average so far
