"""One worker's calls in flight: how many more may start, and whose lease needs renewing."""

import time
from collections.abc import Container, Iterable, Mapping

from sendledger.core.policy import kept_for_urgent
from sendledger.ledger.messages.claims import Capacity, Claim
from sendledger.providers.base import MEGABYTE, AnyProvider

#: Large attachments lower the number of calls in flight rather than fill the memory.
MAX_BYTES_IN_FLIGHT = 32 * MEGABYTE


class Lease:
    """The worker's own timer for a lease. It starts before the database's, so it ends first."""

    def __init__(self, seconds: float) -> None:
        self.began = time.monotonic()
        self.renew_at = self.began + seconds / 3
        self._began_on_wall = time.time()  # The monotonic clock stands still during a suspend.
        self._safe_for = seconds * 0.9

    def may_have_lapsed(self) -> bool:
        elapsed = max(time.monotonic() - self.began, time.time() - self._began_on_wall)
        return elapsed > self._safe_for


class Slots:
    """Each claim takes up a slot from its commit until its call to the provider has ended."""

    def __init__(self, providers: Mapping[str, AnyProvider]) -> None:
        self._settings = {name: provider.settings for name, provider in providers.items()}
        self._leases: dict[Claim, Lease] = {}
        self._lapsed: set[Claim] = set()

    @property
    def busy(self) -> bool:
        return bool(self._leases)

    @property
    def claims(self) -> list[Claim]:
        return list(self._leases)

    @property
    def oldest_began(self) -> float:
        """When the lease of the oldest call began, or 0."""
        return next((lease.began for lease in self._leases.values()), 0)

    def take(self, claim: Claim, lease: Lease) -> None:
        self._leases[claim] = lease

    def release(self, claim: Claim) -> None:
        del self._leases[claim]
        self._lapsed.discard(claim)

    def may_have_lapsed(self, claim: Claim) -> bool:
        return claim in self._lapsed or self._leases[claim].may_have_lapsed()

    def capacities(self) -> dict[str, Capacity]:
        capacities = {}
        for name, settings in self._settings.items():
            own = [claim for claim in self._leases if claim.provider == name]
            if (free := settings.concurrency - len(own)) > 0:
                kept = kept_for_urgent(settings.concurrency, settings.urgent_share)
                slow = sum(claim.snapshot.lane != "urgent" for claim in own)
                size = MAX_BYTES_IN_FLIGHT - sum(claim.size for claim in own)
                capacities[name] = Capacity(free, settings.concurrency - kept - slow, size)
        return capacities

    def due_for_renewal(self, now: float) -> list[Claim]:
        return [claim for claim, lease in self._leases.items() if now >= lease.renew_at]

    def renewed(
        self, claims: Iterable[Claim], lease: Lease, held: Container[tuple[int, int]]
    ) -> None:
        """`held` has the `seq` and `lease_id` of each lease that the ledger did renew."""
        for claim in claims:
            if claim in self._leases:
                if (claim.seq, claim.lease_id) not in held:
                    self._lapsed.add(claim)
                self._leases[claim] = lease
