# Keep the most central row of each cluster of the majority.
# spark-resample run conf/undersampling/cluster-centroids.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: cluster-centroids
    voting: hard
