"""Reading a diagnosis as its user would."""


def possible(diagnosis):
    """The ids of the possible causes, of a diagnosis that claims and orders nothing."""
    assert (diagnosis.cause, diagnosis.fixes) == (None, [])
    return [each.id for each in diagnosis.possible_causes]


def answer(diagnosis):
    """The recognised cause, or else each possible one with a question mark."""
    return [diagnosis.cause] if diagnosis.cause else [f"{each}?" for each in possible(diagnosis)]


def advice(diagnosis):
    return " ".join([*diagnosis.fixes, *(each.check for each in diagnosis.possible_causes)])
