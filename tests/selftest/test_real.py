"""The command on real torch and torch_xla."""

import pytest

pytestmark = pytest.mark.real


@pytest.fixture
def selftest(cli, real_env):
    def run(name, *args, **variables):
        env = real_env(name)
        return cli("selftest", "--python", env.python, *args, env={**env.variables, **variables})

    return run


def test_eight_replicas_each_get_255(selftest):
    done = selftest("healthy", "--json")
    result = done.json["selftest"]
    assert done.returncode == 0
    assert (result["passed"], result["device"], result["replicas"]) == (True, "CPU", 8)
    assert (result["sums"], result["weights_agree"], result["method"]) == ([255] * 8, True, "spawn")
    assert "importing torch" in done.stderr


def test_a_sum_beyond_bfloat16_is_exact(selftest):
    done = selftest("healthy", "--replicas", 12, XLA_USE_BF16="1")
    assert done.returncode == 0
    assert "passed with 12 replicas on the CPU" in done.stdout
    assert done.stdout.count("4095") == 13


def test_sharding_gives_the_same_sums(selftest):
    result = selftest("healthy", "--json", "--replicas", 4, XLA_USE_SPMD="1").json["selftest"]
    assert (result["passed"], result["method"], result["sums"]) == (True, "spmd", [15] * 4)


def test_the_calls_that_a_tpu_gets_run_on_one_device(selftest):
    result = selftest("healthy", "--json", "--replicas", 1, XLA_ALWAYS_ALLREDUCE="1").json["selftest"]
    assert (result["passed"], result["sums"]) == (True, [1])


@pytest.mark.parametrize("name", ["new-torch", "other-abi"])
def test_a_mismatch_fails_with_its_cause_on_top(selftest, name):
    done = selftest(name, "--json")
    assert (done.returncode, done.json["selftest"]["passed"], done.json["selftest"]["sums"]) == (1, False, [])
    assert done.json["findings"][0]["cause"] == "torch-xla-mismatch"
    assert done.rules.index("selftest-cannot-load") > 0
