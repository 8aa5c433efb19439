use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use stanch_sandbox::cluster::client_for;
use stanch_sandbox::{Cluster, Node, system_clock};

use crate::{CHECKOUT, deployment, until};

const HELD: &str = "
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: held, namespace: shop, finalizers: [example.com/never]}
";

#[tokio::test]
async fn a_lease_holds_nothing_of_the_one_before() -> Result<()> {
    for _ in 0..3 {
        let cluster = Cluster::lease("").await?;
        assert_eq!(cluster.list("v1", "Namespace", "").await?.len(), 4);
        assert!(cluster.list("v1", "Node", "").await?.is_empty());
        assert!(cluster.list("v1", "Pod", "").await?.is_empty());
        assert!(
            cluster
                .list("keda.sh/v1alpha1", "ScaledObject", "")
                .await
                .is_err()
        );

        let _node = Node::start(&cluster, system_clock()).await?;
        cluster.install_keda_crds().await?;
        cluster.create_namespace("shop").await?;
        assert!(
            cluster
                .list("keda.sh/v1alpha1", "ScaledObject", "")
                .await?
                .is_empty()
        );
        cluster.apply(HELD).await?;
        cluster.apply(&deployment("512Mi")).await?;
        until(&cluster, CHECKOUT, "/status/availableReplicas", 1).await?;
    }
    Ok(())
}

#[tokio::test]
async fn users_and_service_accounts_may_do_only_what_rbac_grants() -> Result<()> {
    let cluster = Cluster::lease("").await?;
    let grant =
        "create rolebinding readers --clusterrole=view --user=ada --serviceaccount=default:default";
    cluster
        .kubectl(&grant.split(' ').collect::<Vec<_>>())
        .await?;
    for kubeconfig in [
        cluster.user_kubeconfig("ada", None).await?,
        cluster
            .service_account_kubeconfig("default", "default")
            .await?,
    ] {
        let (client, all) = (client_for(&kubeconfig).await?, ListParams::default());
        let granted = Api::<Pod>::namespaced(client.clone(), "default");
        stanch_sandbox::eventually("the grant holds", || async {
            Ok(granted.list(&all).await?)
        })
        .await?;
        let refused = Api::<Pod>::all(client).list(&all).await;
        assert!(matches!(refused, Err(kube::Error::Api(status)) if status.code == 403));
    }
    Ok(())
}

#[tokio::test]
async fn the_cluster_works_on_after_a_compaction_and_a_restart() -> Result<()> {
    let cluster = Cluster::lease("").await?;
    let _node = Node::start(&cluster, system_clock()).await?;
    cluster.create_namespace("shop").await?;
    cluster.compact_etcd().await?;
    cluster.restart_api_server().await?;
    cluster.apply(&deployment("512Mi")).await?;
    until(&cluster, CHECKOUT, "/status/availableReplicas", 1)
        .await
        .map(drop)
}
