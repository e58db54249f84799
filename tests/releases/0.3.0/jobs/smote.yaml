# Grow the minority until the classes are equal.
# spark-resample run conf/oversampling/smote.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: smote
    k_neighbors: 5
