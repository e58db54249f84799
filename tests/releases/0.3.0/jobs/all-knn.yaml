# Remove majority rows by their nearest row, then by two, then by three.
# spark-resample run conf/cleaning/all-knn.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: all-knn
