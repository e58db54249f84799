# Keep the majority rows that a random forest is surest about.
# spark-resample run conf/undersampling/iht.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: iht
