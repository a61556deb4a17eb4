from typing import Any


def refuse_if_missed(c: Any) -> None:
    return
