"""Real data sets by name: from the folder in SAPWOOD_DATA, or through scikit-learn's cache."""

import os
import warnings
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sapwood.persistence.atomic import replacing

# Each name's number on OpenML. Covertype comes from scikit-learn's own fetcher.
DATA_SETS = {"airlines": 1169, "covertype": None, "electricity": 151}


def in_folder(name: str) -> Path | None:
    folder = os.environ.get("SAPWOOD_DATA")
    if not folder or not name.replace("-", "_").isidentifier():
        return None
    path = Path(folder, f"{name}.parquet")
    return path if os.path.isfile(path) else None


def fetched(name: str) -> Path:
    """A Parquet copy in scikit-learn's data folder, downloaded on first use."""
    import pyarrow.parquet as pq
    from sklearn import datasets

    path = Path(datasets.get_data_home(), "sapwood", f"{name}.parquet")
    if path.is_file():
        return path
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A network error")
            if DATA_SETS[name] is None:
                bunch = datasets.fetch_covtype(n_retries=1)
            else:
                # This parser is the one that works without pandas.
                bunch = datasets.fetch_openml(
                    data_id=DATA_SETS[name], as_frame=False, parser="liac-arff", n_retries=1
                )
    except (OSError, HTTPException, ValueError) as error:
        raise OSError(
            f"the data set could not be downloaded ({error}); connect to the internet once, or "
            f"set SAPWOOD_DATA to a folder that holds {name}.parquet"
        ) from None
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
        pq.write_table(_table(bunch), file)
    return path


def _table(bunch: Any) -> pa.Table:
    categories = bunch.get("categories") or {}
    columns = {}
    for name, values in zip(bunch.feature_names, bunch.data.T, strict=True):
        columns[name] = pa.array(np.ascontiguousarray(values), from_pandas=True)
        if name in categories:
            columns[name] = pa.array(categories[name]).take(columns[name].cast(pa.int64()))
    return pa.table(columns | {"target": pa.array(bunch.target)})
