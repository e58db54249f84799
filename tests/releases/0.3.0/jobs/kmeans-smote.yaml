# Grow the minority inside the clusters that it dominates.
# spark-resample run conf/oversampling/kmeans-smote.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: kmeans-smote
    n_clusters: 64
