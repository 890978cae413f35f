"""One module for each kind of sender, by the name that a trigger gives. `triggers.webhooks` says what each offers."""

from onnxmill.core.schemas.triggers import ProviderName
from onnxmill_service.triggers.providers import cloudevents, generic, huggingface, mlflow, s3, sagemaker, seaweedfs
from onnxmill_service.triggers.webhooks import Provider

PROVIDERS: dict[ProviderName, Provider] = {
    "cloudevents": cloudevents.PROVIDER,
    "generic": generic.PROVIDER,
    "huggingface": huggingface.PROVIDER,
    "mlflow": mlflow.PROVIDER,
    "s3": s3.PROVIDER,
    "sagemaker": sagemaker.PROVIDER,
    "seaweedfs": seaweedfs.PROVIDER,
}
