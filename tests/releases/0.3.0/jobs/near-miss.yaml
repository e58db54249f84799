# Keep the majority rows that lie nearest to the minority.
# spark-resample run conf/undersampling/near-miss.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: near-miss
    version: 1
