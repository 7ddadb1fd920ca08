apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: assent
resources: [namespace.yaml, deployment.yaml, service.yaml, disruption-budget.yaml]

# Set the image and the public URL. The Secret `assent` is made by hand: see docs/deploying.md.
images:
  - {name: assent, newName: registry.example.com/assent, newTag: 0.1.0}
configMapGenerator:
  - name: assent
    literals:
      - ASSENT_PUBLIC_URL=https://assent.example.com
      # What the pods' memory limit has room for.
      - ASSENT_MAX_BODY_BYTES=1048576
