# Grow the minority to half the majority, from the rows near the border.
# spark-resample run conf/oversampling/borderline-smote.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: borderline-smote
    kind: borderline-1
    sampling_strategy: 0.5
