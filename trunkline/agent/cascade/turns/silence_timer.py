"""Decides when a caller has been silent for too long."""


class SilenceTimer:
    """Counts silences since the last turn. A caller who has asked for time gets it first."""

    def __init__(self) -> None:
        self._since_s = self._patient_until_s = 0.0
        self._count = 0

    def deadline_s(self, limit_s: float) -> float:
        return max(self._since_s + limit_s, self._patient_until_s)

    def patient(self, now_s: float) -> bool:
        """Whether the time that the caller asked for is still running."""
        return now_s < self._patient_until_s

    def standing(self, now_s: float) -> tuple[int, float]:
        """How many silences have passed, and what is left of the time that was asked for."""
        return self._count, max(self._patient_until_s - now_s, 0)

    def restore(self, now_s: float, count: int, patience_s: float) -> None:
        self._count, self._patient_until_s = count, now_s + patience_s

    def be_patient_until(self, until_s: float) -> None:
        self._patient_until_s = until_s

    def restart(self, now_s: float) -> None:
        self._since_s = now_s

    def reset_count(self) -> None:
        self._count = 0

    def expire(self, now_s: float) -> int:
        """Starts the next silence, and returns how many have passed."""
        self._since_s, self._count = now_s, self._count + 1
        return self._count
