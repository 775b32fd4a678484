import itertools


def cut(data, choice, least=1):
    """Pieces whose lengths follow from one byte: 0 gives the shortest."""
    lengths = itertools.cycle((least + choice // 2, least + choice % 7))
    pieces, at = [], 0
    while at < len(data):
        pieces.append(data[at : (at := at + next(lengths))])
    return pieces
