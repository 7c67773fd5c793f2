# Every smoother that gives probabilities, at orders 1 to 5. Add --train FILE to use your own text.
models:
  "{smoothing} {order}-gram":
    class_path: seqprob.NGramLM
    sweep:
      smoothing:
        - mle
        - add_one
        - add_alpha
        - good_turing
        - katz
        - jelinek_mercer
        - dirichlet
        - witten_bell
        - absolute
        - kneser_ney_backoff
        - kneser_ney
        - pitman_yor
        - modified_kneser_ney
      order: [1, 2, 3, 4, 5]
