"""Methods that need no resource: rs, rd, and the control."""

from qe_data.augmentation.method import Method
from qe_data.augmentation.spans import Edit, Source


class RandomSwap(Method):
    """Swaps words with their neighbours. No word takes part twice, so no swap undoes another."""

    def edits(self, source: Source) -> list[Edit]:
        words, starts, text, edits = source.words, source.starts, source.text, []
        blocked_indices: set[int] = set()
        for index in source.shuffle_indices(max(0, len(words) - 1)):
            if index in blocked_indices:
                continue
            word, next_word, gap, gap_end = (
                words[index],
                words[index + 1],
                starts[index] + len(words[index]),
                starts[index + 1],
            )
            if word != next_word and source.may_edit(gap, gap_end):
                edits.append((starts[index], gap_end + len(next_word), next_word + text[gap:gap_end] + word))
                if len(edits) == source.edits:
                    break
                blocked_indices.update((index - 1, index + 1))
        return edits


class RandomDeletion(Method):
    """Deletes words, each with one space beside it, and always leaves one."""

    def edits(self, source: Source) -> list[Edit]:
        text, edits, previous_end = source.text, [], 0
        min_remaining = 0 if source.protected else 1
        for index in source.choose(max_count=max(0, len(source.words) - min_remaining)):
            start = source.starts[index]
            end = start + len(source.words[index])
            if start > previous_end and text[start - 1] == " " and text[end : end + 1] in " .,;:!?)":
                start -= 1
            elif text[end : end + 1] == " ":
                end += 1
            edits.append((start, end, ""))
            previous_end = end
        return edits


class Copy(Method):
    """The control: as many more training steps as a method adds, and nothing new."""

    def edits(self, source: Source) -> list[Edit]:
        return []
