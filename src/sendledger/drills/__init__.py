"""`sendledger drill`: the promise, rehearsed on scratch ledgers with a local provider."""
