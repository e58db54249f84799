# Cut the majority to 10:1, then grow the minority to 2:1.
# spark-resample run conf/under-then-smote.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
provenance: true
steps:
  - method: random-under
    sampling_strategy: 0.1
  - method: smote
    sampling_strategy: 0.5
