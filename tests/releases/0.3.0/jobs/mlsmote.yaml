# Add rows with the rare ones of several 0/1 labels.
# spark-resample run conf/oversampling/mlsmote.yaml --input IN --output OUT
version: 1
input: data/tickets
output: data/tickets_resampled
label_col: [billing, delivery, outage, fraud]
id_col: id
steps:
  - method: mlsmote
