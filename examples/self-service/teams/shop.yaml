# Takes the module's defaults. Its pods name the Secret in envFrom.
apiVersion: modules.tfbridge.dev/v1alpha1
kind: Application
metadata: {name: main, namespace: shop}
spec:
  variables:
    name: shop
  writeSecret:
    name: connection
    keys:
      BUCKET: self.bucket
      QUEUE_URL: self.queue_urls.jobs
      AWS_ROLE_ARN: self.role_arn
      DATABASE_URL: self.database_url
