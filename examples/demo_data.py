"""Write scikit-learn's copy of the Wisconsin breast cancer data (Wolberg, Street and Mangasarian) as CSV."""

import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer

bundle = load_breast_cancer(as_frame=True)
table = bundle.data.assign(diagnosis=bundle.target_names[bundle.target])
target = Path(sys.argv[1])
target.parent.mkdir(parents=True, exist_ok=True)
table.to_csv(target, index=False)
