"""Data files and model files. The public names are ``structperf.save`` and ``structperf.load``."""

from structperf._moved import keep_importable

keep_importable(
    __name__,
    file_model=["structperf.io.models.file_model", "structperf.io.tables.schema"],
    model=["structperf.io.models.store"],
    preprocessing=[
        f"structperf.io.tables.{name}" for name in ("preprocessing", "columns", "numbers", "sparse")
    ],
    **{
        name: [f"structperf.io.tables.{name}"]
        for name in ("cells", "dataset", "labels", "remote", "source", "svmlight")
    },
)
