# Every normalised smoother, as a trigram model. Add --train FILE to use your own text.
models:
  add_one: {class_path: seqprob.NGramLM, init_args: {smoothing: add_one}}
  add_alpha: {class_path: seqprob.NGramLM, init_args: {smoothing: add_alpha}}
  good_turing: {class_path: seqprob.NGramLM, init_args: {smoothing: good_turing}}
  katz: {class_path: seqprob.NGramLM, init_args: {smoothing: katz}}
  jelinek_mercer: {class_path: seqprob.NGramLM, init_args: {smoothing: jelinek_mercer}}
  absolute: {class_path: seqprob.NGramLM, init_args: {smoothing: absolute}}
  witten_bell: {class_path: seqprob.NGramLM, init_args: {smoothing: witten_bell}}
  kneser_ney: {class_path: seqprob.NGramLM, init_args: {smoothing: kneser_ney}}
  kneser_ney_backoff: {class_path: seqprob.NGramLM, init_args: {smoothing: kneser_ney_backoff}}
  modified_kneser_ney: {class_path: seqprob.NGramLM, init_args: {smoothing: modified_kneser_ney}}
  dirichlet: {class_path: seqprob.NGramLM, init_args: {smoothing: dirichlet}}
  pitman_yor: {class_path: seqprob.NGramLM, init_args: {smoothing: pitman_yor}}
  modified_kneser_ney, tuned:
    class_path: seqprob.NGramLM
    init_args:
      smoothing: {name: modified_kneser_ney, tune: true}
