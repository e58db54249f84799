# Grow the minority most where the majority is nearest.
# spark-resample run conf/oversampling/adasyn.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: adasyn
    neighbors: {family: kmeans, target_recall: 0.98}
