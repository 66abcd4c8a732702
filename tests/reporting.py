"""Reports on imagined machines, as the commands would print them."""

import json

from doctor.commands.diagnose import diagnose
from doctor.model.case import Case
from doctor.render.output import render
from tests.snapshots import INDEX, machine


def report_of(env):
    return diagnose("check", Case((env,)), INDEX)


def printed(env, form="line"):
    """`form` is "line" for JSON on one line, or a format of `render`."""
    if form == "line":
        return json.dumps(json.loads(render(report_of(env), "json"))) + "\n"
    return render(report_of(env), form)


def worker(number=None, *, libtpu="0.0.21", xla="2.9.0", more="", on="v5e-4", **variables):
    variables.update({} if number is None else {"TPU_WORKER_ID": str(number)})
    packages = f"torch==2.9.0 torch-xla=={xla} {more}" + (f" libtpu=={libtpu}" if libtpu else "")
    return machine(packages, on=on, variables=variables)
