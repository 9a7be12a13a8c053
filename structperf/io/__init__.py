"""Data files and model files. The public names are ``structperf.save`` and ``structperf.load``."""

from structperf._moved import keep_importable

keep_importable(
    __name__,
    file_model=["structperf.store.file_model", "structperf.data.schema"],
    model=["structperf.store.store"],
    preprocessing=[
        f"structperf.data.{name}" for name in ("preprocessing", "columns", "numbers", "sparse")
    ],
    **{
        name: [f"structperf.data.{name}"]
        for name in ("cells", "dataset", "labels", "remote", "source", "svmlight")
    },
)
