# Keep two majority rows for each minority row, cluster by cluster.
# spark-resample run conf/undersampling/sbc.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: sbc
    n_clusters: 16
    sampling_rate: 2
