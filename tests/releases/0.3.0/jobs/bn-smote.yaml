# Triple the minority, from a sharp border.
# spark-resample run conf/oversampling/bn-smote.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: bn-smote
    k3: 5
    sampling_rate: 2
