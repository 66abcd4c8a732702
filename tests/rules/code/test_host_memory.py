import pytest

from tests.snapshots import machine, with_system
from tests.source.programs import STACK, found, script, verdicts

SMALL = with_system(machine(STACK, on="v3-8"), ram_bytes=12_700_000_000)
RULE = "model-in-each-replica"


def in_worker(load, launch="xmp.spawn(train, start_method='fork')"):
    return script(f"from transformers import AutoModel, AutoTokenizer\ndef train(*_):\n  {load}\n{launch}")


@pytest.mark.parametrize(
    ("load", "severity"),
    [
        ("AutoModel.from_pretrained('gpt2-large')", "error"),
        ("AutoModel.from_pretrained('gpt2')", "warning"),
        ("AutoModel.from_pretrained(args.model)", "warning"),
        ("AutoModel.from_pretrained('t5-large', torch_dtype=torch.float32)", "error"),
        ("AutoModel.from_pretrained('bart-large', torch_dtype=torch.bfloat16)", "warning"),
        ("AutoModel.from_pretrained('gpt2-large', device_map='meta')", "warning"),
        ("AutoTokenizer.from_pretrained('gpt2-large')", None),
        ("if xm.is_master_ordinal(): AutoModel.from_pretrained('gpt2-large')", None),
    ],
)
def test_an_error_only_where_the_budget_says_so(load, severity):
    assert found(in_worker(load), SMALL) == [f"{RULE} {severity} 4"] * bool(severity)


def test_the_machine_decides():
    program = in_worker("AutoModel.from_pretrained('gpt2-large')")
    assert "8 copies of 774M parameters" in verdicts(program, SMALL)[0].evidence[1]
    assert found(program, machine(STACK, on="v3-8")) == found(program, None) == [f"{RULE} warning 4"]
    assert found(program, machine(STACK, on="v5e-1")) == []


def test_one_process_loads_one_copy():
    assert found(in_worker("AutoModel.from_pretrained('gpt2-xl')", "xmp.spawn(train, nprocs=1)"), SMALL) == []


@pytest.mark.parametrize(("method", "expected"), [("fork", []), ("spawn", [f"{RULE} error 2"])])
def test_a_load_at_the_top_is_shared_only_under_fork(method, expected):
    program = script(f"""
        model = xmp.MpModelWrapper(GPT2Model.from_pretrained("gpt2-large"))
        if __name__ == "__main__":
            xmp.spawn(train, start_method="{method}")
        """)
    assert found(program, SMALL) == expected


@pytest.mark.parametrize(("method", "expected"), [("__init__", []), ("setup", [f"{RULE} error 4"])])
def test_lightning_runs_setup_in_each_replica(method, expected):
    program = script(f"""
        class Net(pl.LightningModule):
            def {method}(self, stage=None):
                self.body = GPT2Model.from_pretrained("gpt2-large")
        pl.Trainer(accelerator="tpu", devices=8).fit(Net())
        """)
    assert found(program, SMALL) == expected
