"""Each smoother in plain dictionaries, written from its published formula."""

import math
import statistics
from collections import Counter, defaultdict
from functools import cache


class Formulas:
    """Methods named after the smoothers give P(word | context) for tuples of words."""

    def __init__(self, sentences, order):
        self.order, self.raw = order, defaultdict(Counter)
        for sentence in sentences:
            words = ("<s>", *sentence.split(), "</s>")
            for i in range(1, len(words)):
                for start in range(max(0, i - order + 1), i + 1):
                    self.raw[words[start:i]][words[i]] += 1
        self.words = sorted({"<unk>", *self.raw[()]})
        self.raw, self.size = dict(self.raw), len(self.words)
        self.continued = self.passed_down(lambda count: 1)
        for name in (
            "of_counts",
            "katz",
            "kneser_ney_backoff",
            "passed_down",
            "simple_good_turing",
        ):
            setattr(self, name, cache(getattr(self, name)))

    def is_full(self, h):
        return len(h) == self.order - 1 or h[:1] == ("<s>",)

    def passed_down(self, share):
        tables = defaultdict(Counter, {h: c for h, c in self.raw.items() if self.is_full(h)})
        for length in range(self.order - 1, 0, -1):
            for h in [h for h in tables if len(h) == length]:
                tables[h[1:]].update({w: share(count) for w, count in tables[h].items()})
        return dict(tables)

    def of_counts(self, table, length):
        contexts = [counts for h, counts in getattr(self, table).items() if len(h) == length]
        return Counter(count for counts in contexts for count in counts.values())

    def interpolate(self, tables, w, h, step):
        p = 1 / self.size
        for start in range(len(h), -1, -1):
            if h[start:] in tables:
                p = step(tables[h[start:]], p, len(h) - start)
        return p

    def back_off(self, tables, w, h, kept, lower, extra=0):
        below = (lambda v: lower(v, h[1:])) if h else (lambda v: 1 / self.size)
        if h not in tables:
            return below(w)
        counts, total = tables[h], tables[h].total() + extra
        if w in counts:
            return kept(counts[w]) / total
        left = 1 - sum(map(kept, counts.values())) / total
        return left * below(w) / (1 - sum(map(below, counts)))

    def mle(self, w, h):
        return self.interpolate(self.raw, w, h, lambda c, p, _: c[w] / c.total())

    def stupid_backoff(self, w, h):
        if w in self.raw.get(h, ()):
            return self.raw[h][w] / self.raw[h].total()
        return 0.4 * (self.stupid_backoff(w, h[1:]) if h else 1 / self.raw[()].total())

    def add_alpha(self, w, h, alpha):
        counts = self.raw.get(h, Counter()) if self.is_full(h) else Counter()
        return (counts[w] + alpha) / (counts.total() + alpha * self.size)

    def add_one(self, w, h):
        return self.add_alpha(w, h, 1)

    def jelinek_mercer(self, w, h, weight):
        return self.interpolate(
            self.raw, w, h, lambda c, p, _: weight * c[w] / c.total() + (1 - weight) * p
        )

    def witten_bell(self, w, h):
        return self.interpolate(
            self.raw, w, h, lambda c, p, _: (c[w] + len(c) * p) / (c.total() + len(c))
        )

    def dirichlet(self, w, h, strength):
        return self.interpolate(
            self.continued, w, h, lambda c, p, _: (c[w] + strength * p) / (c.total() + strength)
        )

    def discount(self, table, length):
        n = self.of_counts(table, length)
        return n[1] / (n[1] + 2 * n[2])

    def absolute(self, w, h, table="raw"):
        def step(c, p, length):
            d = self.discount(table, length)
            return (max(c[w] - d, 0) + d * len(c) * p) / c.total()

        return self.interpolate(getattr(self, table), w, h, step)

    def kneser_ney(self, w, h):
        return self.absolute(w, h, "continued")

    def kneser_ney_backoff(self, w, h):
        d = self.discount("continued", len(h))
        return self.back_off(self.continued, w, h, lambda c: c - d, self.kneser_ney_backoff)

    def modified_kneser_ney(self, w, h):
        def step(c, p, length):
            n, y = self.of_counts("continued", length), self.discount("continued", length)
            d = [0, 1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]
            return (c[w] - d[min(c[w], 3)] + sum(d[min(k, 3)] for k in c.values()) * p) / c.total()

        return self.interpolate(self.continued, w, h, step)

    def pitman_yor(self, w, h, discount, strength):
        def step(c, p, _):
            tables = sum(count**0.4 for count in c.values())
            return (c[w] - discount * c[w] ** 0.4 + (strength + discount * tables) * p) / (
                c.total() + strength
            )

        return self.interpolate(self.passed_down(_power_law), w, h, step)

    def katz(self, w, h, max_count):
        n, k = self.of_counts("raw", len(h)), max_count
        m = (k + 1) * n[k + 1] / n[1]

        def kept(c):
            return c if c > k else c * ((c + 1) * n[c + 1] / n[c] / c - m) / (1 - m)

        all_large = h in self.raw and min(self.raw[h].values()) > k
        return self.back_off(self.raw, w, h, kept, lambda v, g: self.katz(v, g, k), all_large)

    def simple_good_turing(self, length):
        n = self.of_counts("raw", length)
        r = sorted(n)
        gaps = [t - q for q, t in zip([0, *r], [*r[1:], 2 * r[-1] - r[-2]], strict=False)]
        z = [math.log(2 * n[c] / gap) for c, gap in zip(r, gaps, strict=True)]
        b = statistics.linear_regression(list(map(math.log, r)), z).slope
        adjusted, switched = {}, False
        for c in range(1, 11):
            adjusted[c] = (c + 1) * (c + 1) ** b / c**b
            if not switched and n[c + 1]:
                turing = (c + 1) * n[c + 1] / n[c]
                variance = (c + 1) ** 2 * n[c + 1] / n[c] ** 2 * (1 + n[c + 1] / n[c])
                if abs(turing - adjusted[c]) > 1.96 * math.sqrt(variance):
                    adjusted[c] = turing
                    continue
            switched = True
        return adjusted

    def good_turing(self, w, h):
        if not self.is_full(h) or h not in self.raw:
            return 1 / self.size
        adjusted, all_large = self.simple_good_turing(len(h)), min(self.raw[h].values()) > 10
        return self.back_off(
            self.raw, w, h, lambda c: adjusted.get(c, c), lambda *_: 1 / self.size, all_large
        )


def _power_law(count):
    return count**0.4
