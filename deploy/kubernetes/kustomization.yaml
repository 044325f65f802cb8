# The Secrets and the ConfigMap that these refer to are made by hand: see docs/how-to/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [engine.yaml, worker.yaml, console.yaml]
images:
  # Set newName and newTag to the image that you built and pushed.
  - {name: ripresa, newName: ripresa, newTag: 0.2.0.dev0}
