"""The retrievers of `evitrail.frameworks`, under the names that apps and saved pipelines hold."""

from evitrail.frameworks import collect_results

__all__ = ["collect_results"]
