import pytest
import torch
from torch.testing import assert_close

from seqprob.ops.cache import Window, cpu, event_votes, reference


def by_definition(window, texts):
    for text in texts:
        for now, word in enumerate(text):
            own = total = 0
            for then in range(max(0, now - len(window.decay)), now):
                matched = 0
                while matched < min(window.context, then):
                    if text[then - 1 - matched] != text[now - 1 - matched]:
                        break
                    matched += 1
                vote = float(window.decay[now - 1 - then]) * window.boost**matched
                own, total = own + vote * (text[then] == word), total + vote
            yield own, total


@pytest.mark.parametrize(("size", "context"), [(1, 0), (1, 2), (7, 1), (37, 4), (500, 2)])
@pytest.mark.parametrize("count", [event_votes, reference.event_votes])
def test_votes_follow_the_definition_across_chunks(count, size, context, device, monkeypatch):
    monkeypatch.setattr(cpu, "_CHUNK_EVENTS", 13)
    monkeypatch.setattr(reference, "_CELLS_AT_ONCE", 200)
    generator = torch.Generator().manual_seed(size)
    texts = [torch.randint(3, (n,), generator=generator).int() for n in (90, 1, 2, 45, 3)]
    window = Window(torch.rand(size, generator=generator).to(device), 2.5, context)
    earlier = torch.cat([torch.arange(len(text)) for text in texts])
    expected = torch.tensor(list(by_definition(window, [text.tolist() for text in texts]))).T
    assert_close(count(window, torch.cat(texts).to(device), earlier.to(device)).cpu(), expected)
