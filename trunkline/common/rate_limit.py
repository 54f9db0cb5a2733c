"""Limits how often something may happen."""


class TokenBucket:
    """A rate limiter that allows `per_s` events a second, and `burst` at once."""

    def __init__(self, per_s: float, burst: float) -> None:
        self._per_s, self._burst = per_s, burst
        self._tokens, self._at_s = burst, 0.0

    def has_room(self, now_s: float) -> bool:
        self._tokens = min(self._tokens + (now_s - self._at_s) * self._per_s, self._burst)
        self._at_s = now_s
        return self._tokens >= 1

    def take(self, now_s: float) -> bool:
        if allowed := self.has_room(now_s):
            self._tokens -= 1
        return allowed
