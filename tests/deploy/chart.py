"""Renders the Helm chart."""

import shutil
import subprocess

import pytest
import yaml
from tests.support.commands import ROOT

CHART = ROOT / "deploy" / "evitrail"
JOB = "search/rag"


def helm(*arguments, values):
    if not shutil.which("helm"):
        pytest.skip("needs Helm")
    command = ["helm", *arguments, str(CHART), "--namespace", "search", "--values", "-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


def rendered(values):
    """The release's objects, by kind and then by name."""
    done = helm("template", "rag", values=values)
    assert done.returncode == 0, done.stderr
    objects = {}
    for each in filter(None, yaml.safe_load_all(done.stdout)):
        objects.setdefault(each["kind"], {})[each["metadata"]["name"]] = each
    return objects


def container_of(deployment):
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    return container


def topology_of(objects):
    return yaml.safe_load(objects["ConfigMap"]["rag-topology"]["data"]["topology.yaml"])
