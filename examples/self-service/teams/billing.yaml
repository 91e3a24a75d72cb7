# Its data must outlive a mistake: deleting this object leaves the bucket, the database and all else in place.
apiVersion: modules.tfbridge.dev/v1alpha1
kind: Application
metadata: {name: main, namespace: billing}
spec:
  variables:
    name: billing
    versioning: true
    connection_limit: 50
  lifecycle: {deletion: Abandon}
  writeSecret:
    name: connection
    keys:
      BUCKET: self.bucket
      QUEUE_URL: self.queue_urls.jobs
      AWS_ROLE_ARN: self.role_arn
      DATABASE_URL: self.database_url
