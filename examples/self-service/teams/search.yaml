# Has two queues. A further one is made at once, and removing one waits for an approval.
apiVersion: modules.tfbridge.dev/v1alpha1
kind: Application
metadata: {name: main, namespace: search}
spec:
  variables:
    name: search
    queues: [index, reindex]
  writeSecret:
    name: connection
    keys:
      BUCKET: self.bucket
      QUEUE_URLS: jsonencode(self.queue_urls)
      AWS_ROLE_ARN: self.role_arn
      DATABASE_URL: self.database_url
