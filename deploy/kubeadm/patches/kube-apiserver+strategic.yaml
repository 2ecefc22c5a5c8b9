# kubeadm reads the image's tag as the version of kube-apiserver.
spec:
  containers:
    - name: kube-apiserver
      image: localhost/pintle:v1.34.3
