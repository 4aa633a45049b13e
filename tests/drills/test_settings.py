"""The drill rehearses the user's own `[delivery]` and `[retention]`."""


def test_a_retry_waits_for_the_users_backoff(play):
    result = play(8, delivery={"backoff": "10m"})
    assert result.result == "pass"
    assert 600 <= float(result.observed[0].split()[-3]) < 760


def test_settings_that_allow_no_retry_skip_the_step_that_needs_one(play):
    result = play(8, delivery={"max_attempts": 1})
    assert result.result == "skipped"
    assert "`max_attempts` is 1" in result.reason


def test_pruning_follows_the_users_retention(play):
    result = play(6, retention={"bodies": "90d", "detail": "forever"})
    assert result.result == "pass"
    assert [(line.split(":")[0], line.split()[-1]) for line in result.observed[1:]] == [
        ("Day 31", "kept."),
        ("Day 91", "pruned."),
    ]
