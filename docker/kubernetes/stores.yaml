# Where calls are kept. With a PostgreSQL or an S3 service of your own, name it here, and take its
# file out of kustomization.yaml. The passwords are in the Secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stores
data:
  TRUNKLINE_DATA_URL: postgresql://trunkline@postgres:5432/trunkline
  TRUNKLINE_DATA_RECORDINGS: s3://recordings
  AWS_ENDPOINT_URL: http://seaweedfs:8333
  AWS_ACCESS_KEY_ID: trunkline
