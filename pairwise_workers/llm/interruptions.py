"""Ways in which a unit ends with no outcome."""


class Postponed(Exception):
    """The unit goes back to the ledger, and frees its slot."""

    def __init__(self, delay: float = 0, hold: float = 0) -> None:
        super().__init__("The case was handed back, and will run later.")
        self.delay = delay
        """Seconds until this unit is sent again."""
        self.hold = hold
        """Seconds until any unit of the run is."""


class Deferred(Postponed):
    """The unit needs a reply that only a batch can bring."""


class Refused(Exception):
    """No unit of the run can succeed until the user mends something."""
