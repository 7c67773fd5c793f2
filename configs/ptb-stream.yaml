# The cache, and all the count-based models mixed, on the Penn Treebank as one stream.
train: ptb.train.txt
valid: ptb.valid.txt
test: ptb.test.txt
protocol: stream
models:
  KN5: {class_path: seqprob.NGramLM, init_args: {order: 5}}
  cache: {class_path: seqprob.CacheLM}
  KN5 + cache: {mix: [KN5, cache]}
  # With a small prior the cache is poor alone, and leaves the rest to better models.
  cache to mix:
    class_path: seqprob.CacheLM
    init_args: {half_life: 64, boost: 32, prior: 128}
    listed: false
  KN5 + cache, tuned: {mix: [KN5, cache to mix]}
  "{classes} classes to mix":
    class_path: seqprob.ClassLM
    init_args: {order: 5, smoothing: kneser_ney, sweeps: 30}
    sweep: {classes: [100, 256, 600]}
    listed: false
  HMM: {class_path: seqprob.HMM, init_args: {states: 256, iterations: 15}, listed: false}
  all:
    mix: [KN5, "{classes} classes to mix", HMM, cache to mix]
    init_args: {by_context: true}
