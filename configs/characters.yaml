# Character models of rising order, beside a model of words. Add --train FILE to use your own text.
lowercase: false
models:
  "{order}-grams of characters":
    class_path: seqprob.NGramLM
    init_args: {tokenizer: characters}
    sweep:
      order: [3, 5, 8, 12]
  5-grams of words:
    class_path: seqprob.NGramLM
    init_args: {order: 5}
