"""The spark-resample command as a script for spark-submit.

spark-submit --py-files spark_resample.zip jobs/resample.py smote INPUT OUTPUT --label-col is_fraud
"""

from spark_resample.cli.main import main

if __name__ == "__main__":
    main()
