# Character models of rising order. Add --train FILE to use your own text.
tokenizer: characters
models:
  3-gram: {class_path: seqprob.NGramLM, init_args: {order: 3}}
  5-gram: {class_path: seqprob.NGramLM, init_args: {order: 5}}
  8-gram: {class_path: seqprob.NGramLM, init_args: {order: 8}}
  12-gram: {class_path: seqprob.NGramLM, init_args: {order: 12}}
