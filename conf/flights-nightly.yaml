# Resample late flights within each airport, and append only the new rows to a Delta table.
# A scheduler gives each night its own transaction version, so that a retry adds nothing:
# spark-submit jobs/resample.py run conf/flights-nightly.yaml --write-option txnVersion=20131231
version: 1
input: lake/flights
where: arr_delay IS NOT NULL
output: lake/flights_synthetic
mode: append
partition_by: [origin]
write_option:
  txnAppId: flights-nightly
report: flights-nightly.html
label_col: late
id_col: flight_id
new_ids: generate
group_cols: [origin]
features_col: [dep_delay, distance, hour]
categorical_cols: [carrier]
scaling: standard
provenance: true
emit: added
steps:
  - method: smote
    sampling_strategy: 0.1
