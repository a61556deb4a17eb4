"""An environment that is made anew for an episode whose constructor's arguments were drawn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium


class Remade(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, make: Callable[[dict[str, Any]], Any], arguments: dict[str, Any]) -> None:
        super().__init__(make(dict(arguments)))
        self._make, self._made_with, self.arguments = make, dict(arguments), dict(arguments)

    def remake(self) -> bool:
        """If `arguments` have changed."""
        if self.arguments == self._made_with:
            return False
        old, self.env, self._made_with = self.env, self._make(dict(self.arguments)), dict(self.arguments)
        old.close()
        return True
