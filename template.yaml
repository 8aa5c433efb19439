AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Stanch's functions and queues, for one Kubernetes cluster

Parameters:
  EksClusterName:
    Type: String
    Default: ""
    Description: An EKS cluster in this account and region. Leave it empty for any other cluster.
  ClusterName:
    Type: String
    Default: ""
    MaxLength: 100
    AllowedPattern: "([A-Za-z0-9][A-Za-z0-9._:/-]*)?"
    Description: What messages call the cluster. Empty uses EksClusterName, or else the stack's name.
  KubeconfigSecretPrefix:
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9/_+=.@-]*"
    Description: For any other cluster. With stanch/, detect's kubeconfig is the secret stanch/detect.
  ForwarderOidcProvider:
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9./_-]*"
    Description: The cluster's IAM OIDC provider, without https://, for IRSA. Empty uses EKS Pod Identity.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets with a NAT gateway, if the API server is private or allows only listed addresses.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: With SubnetIds, groups that may reach the API server on port 443.
  SigningKeyArn:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:kms:.+:key/.+)?"
    Description: The KMS key that holds a GitHub App's private key.
  AzureTenantId:
    Type: String
    Default: ""
    Description: The Entra tenant, if that key is in Azure Key Vault instead.
  AzureClientId:
    Type: String
    Default: ""
    Description: With AzureTenantId, the Entra application that may sign.
  BedrockModelArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The Bedrock models and inference profiles that investigate may call.
  EnableWebhook:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to give the webhook function a public URL, for a Git host and Alertmanager.
  WebhookConcurrency:
    Type: Number
    Default: 5
    MinValue: 0
    Description: Caps the load that callers of that URL can put on the API server. 0 sets no cap.
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: The SNS topic that the alarms tell.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365]

Rules:
  OneWayToTheCluster:
    Assertions:
      - Assert: !Or
          - !And [!Equals [!Ref EksClusterName, ""], !Not [!Equals [!Ref KubeconfigSecretPrefix, ""]]]
          - !And [!Not [!Equals [!Ref EksClusterName, ""]], !Equals [!Ref KubeconfigSecretPrefix, ""]]
        AssertDescription: Set exactly one of EksClusterName and KubeconfigSecretPrefix.

Conditions:
  HasClusterName: !Not [!Equals [!Ref ClusterName, ""]]
  IsEks: !Not [!Equals [!Ref EksClusterName, ""]]
  UsesIrsa: !Not [!Equals [!Ref ForwarderOidcProvider, ""]]
  UsesPodIdentity: !And [!Condition IsEks, !Not [!Condition UsesIrsa]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  SignsWithKms: !Not [!Equals [!Ref SigningKeyArn, ""]]
  SignsWithAzure: !Not [!Equals [!Ref AzureClientId, ""]]
  UsesBedrock: !Not [!Equals [!Join ["", !Ref BedrockModelArns], ""]]
  HasWebhook: !Equals [!Ref EnableWebhook, "true"]
  CapsWebhook: !And [!Condition HasWebhook, !Not [!Equals [!Ref WebhookConcurrency, 0]]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Architectures: [x86_64]
    Handler: bootstrap
    CodeUri: infra/lambda
    LoggingConfig: { LogGroup: !Ref Logs }
    VpcConfig:
      SubnetIds: !If [InVpc, !Ref SubnetIds, []]
      SecurityGroupIds: !If [InVpc, !Ref SecurityGroupIds, []]
    Environment:
      Variables:
        STANCH_EKS_CLUSTER: !Ref EksClusterName
        STANCH_KUBECONFIG_SECRET_PREFIX: !Ref KubeconfigSecretPrefix

Resources:
  # One group, so that one query follows an incident through every function.
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Renderers:
    Type: AWS::Serverless::LayerVersion
    Metadata: { BuildMethod: makefile, BuildArchitecture: x86_64, WorkingDirectory: . }
    Properties:
      Description: kustomize and helm, in /opt/bin
      ContentUri: infra/lambda
      CompatibleRuntimes: [provided.al2023]
      CompatibleArchitectures: [x86_64]
      RetentionPolicy: Delete

  # The roles are written out because those that SAM makes may read every queue in the account.
  FunctionAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt Logs.Arn
          - !If
            - IsEks
            - Effect: Allow
              Action: eks:DescribeCluster
              Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${EksClusterName}
            - !Ref AWS::NoValue
          # For Lambda itself, to attach the function. The denial keeps it from the function's code.
          - !If
            - InVpc
            - Effect: Allow
              Action:
                - ec2:CreateNetworkInterface
                - ec2:DeleteNetworkInterface
                - ec2:DescribeNetworkInterfaces
                - ec2:DescribeSubnets
                - ec2:AssignPrivateIpAddresses
                - ec2:UnassignPrivateIpAddresses
              Resource: "*"
            - !Ref AWS::NoValue
          - Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition: { "Null": { "lambda:SourceFunctionArn": "false" } }

  KmsSigning:
    Type: AWS::IAM::Policy
    Condition: SignsWithKms
    Properties:
      PolicyName: sign-with-kms
      Roles: [!Ref PolicyRole, !Ref PullRequestRole, !Ref VerifyRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "kms:Sign", Resource: !Ref SigningKeyArn }

  AzureSigning:
    Type: AWS::IAM::Policy
    Condition: SignsWithAzure
    Properties:
      PolicyName: sign-with-azure
      Roles: [!Ref PolicyRole, !Ref PullRequestRole, !Ref VerifyRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:GetWebIdentityToken
            Resource: "*"
            Condition:
              ForAllValues:StringEquals: { "sts:IdentityTokenAudience": "api://AzureADTokenExchange" }

  BedrockAccess:
    Type: AWS::IAM::Policy
    Condition: UsesBedrock
    Properties:
      PolicyName: call-bedrock
      Roles: [!Ref InvestigateRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "bedrock:InvokeModel", Resource: !Ref BedrockModelArns }

  # A failed message blocks its group until it is visible again, so each visibility timeout is only
  # a little over the function's own. MaximumConcurrency caps the load on the API server and, unlike
  # reserved concurrency, uses up no receives. SQS has no priorities, so each function between a
  # fault and its page has a second queue, with a concurrency of its own, for what may be Critical.

  DetectFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-detect
      Description: Turns signals into deduplicated incidents
      Role: !GetAtt DetectRole.Arn
      Timeout: 60
      MemorySize: 256
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt DetectQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 5 }
        UrgentQueue:
          Type: SQS
          Properties:
            Queue: !GetAtt DetectUrgentQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 5 }

  DetectQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-detect.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 90
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DetectDeadLetters.Arn, maxReceiveCount: 5 }

  DetectUrgentQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-detect-urgent.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 90
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DetectDeadLetters.Arn, maxReceiveCount: 5 }

  DetectDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-detect-dead.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  DetectRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt DetectQueue.Arn, !GetAtt DetectUrgentQueue.Arn]
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}detect-??????

  DetectAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt DetectRole.Arn
      KubernetesGroups: ["stanch:detect"]

  TriageFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-triage
      Description: Moves incidents through their phases
      Role: !GetAtt TriageRole.Arn
      Timeout: 60
      MemorySize: 256
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt TriageQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 5 }
        UrgentQueue:
          Type: SQS
          Properties:
            Queue: !GetAtt TriageUrgentQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 5 }

  TriageQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-triage.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 90
      RedrivePolicy: { deadLetterTargetArn: !GetAtt TriageDeadLetters.Arn, maxReceiveCount: 5 }

  TriageUrgentQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-triage-urgent.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 90
      RedrivePolicy: { deadLetterTargetArn: !GetAtt TriageDeadLetters.Arn, maxReceiveCount: 5 }

  TriageDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-triage-dead.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  TriageRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt TriageQueue.Arn, !GetAtt TriageUrgentQueue.Arn]
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}triage-??????

  TriageAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt TriageRole.Arn
      KubernetesGroups: ["stanch:triage"]

  InvestigateFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-investigate
      Description: Gathers evidence, diagnoses and proposes a fix
      Role: !GetAtt InvestigateRole.Arn
      Timeout: 300
      MemorySize: 512
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt InvestigateQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 8 }
        UrgentQueue:
          Type: SQS
          Properties:
            Queue: !GetAtt InvestigateUrgentQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 8 }

  InvestigateQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-investigate.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 330
      RedrivePolicy: { deadLetterTargetArn: !GetAtt InvestigateDeadLetters.Arn, maxReceiveCount: 5 }

  InvestigateUrgentQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-investigate-urgent.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 330
      RedrivePolicy: { deadLetterTargetArn: !GetAtt InvestigateDeadLetters.Arn, maxReceiveCount: 5 }

  InvestigateDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-investigate-dead.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  InvestigateRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt InvestigateQueue.Arn, !GetAtt InvestigateUrgentQueue.Arn]
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}investigate-??????

  InvestigateAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt InvestigateRole.Arn
      KubernetesGroups: ["stanch:investigate"]

  PolicyFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-policy
      Description: Checks policy, and finds and proves the edit
      Role: !GetAtt PolicyRole.Arn
      Timeout: 300
      MemorySize: 2048
      EphemeralStorage: { Size: 2048 }
      Layers: [!Ref Renderers]
      Environment:
        Variables: { AZURE_TENANT_ID: !Ref AzureTenantId, AZURE_CLIENT_ID: !Ref AzureClientId }
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt PolicyQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 4 }

  PolicyQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-policy.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 330
      RedrivePolicy: { deadLetterTargetArn: !GetAtt PolicyDeadLetters.Arn, maxReceiveCount: 5 }

  PolicyDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-policy-dead.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  PolicyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt PolicyQueue.Arn
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}policy-??????

  PolicyAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt PolicyRole.Arn
      KubernetesGroups: ["stanch:policy"]

  PullRequestFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-pull-request
      Description: Opens, follows and closes pull requests
      Role: !GetAtt PullRequestRole.Arn
      Timeout: 120
      MemorySize: 256
      Environment:
        Variables: { AZURE_TENANT_ID: !Ref AzureTenantId, AZURE_CLIENT_ID: !Ref AzureClientId }
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt PullRequestQueue.Arn
            BatchSize: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 2 }

  PullRequestQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-pull-request.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 150
      RedrivePolicy: { deadLetterTargetArn: !GetAtt PullRequestDeadLetters.Arn, maxReceiveCount: 5 }

  PullRequestDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-pull-request-dead.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  PullRequestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt PullRequestQueue.Arn
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}pull-request-??????

  PullRequestAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt PullRequestRole.Arn
      KubernetesGroups: ["stanch:pull-request"]

  VerifyFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-verify
      Description: Checks that a merged fix worked
      Role: !GetAtt VerifyRole.Arn
      Timeout: 120
      MemorySize: 256
      Environment:
        Variables: { AZURE_TENANT_ID: !Ref AzureTenantId, AZURE_CLIENT_ID: !Ref AzureClientId }
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt VerifyQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 2 }

  VerifyQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-verify.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 150
      RedrivePolicy: { deadLetterTargetArn: !GetAtt VerifyDeadLetters.Arn, maxReceiveCount: 5 }

  VerifyDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-verify-dead.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  VerifyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt VerifyQueue.Arn
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}verify-??????

  VerifyAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt VerifyRole.Arn
      KubernetesGroups: ["stanch:verify"]

  NotifyFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-notify
      Description: Tells people
      Role: !GetAtt NotifyRole.Arn
      Timeout: 120
      MemorySize: 256
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt NotifyQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 2 }
        UrgentQueue:
          Type: SQS
          Properties:
            Queue: !GetAtt NotifyUrgentQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 2 }

  NotifyQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-notify.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 150
      RedrivePolicy: { deadLetterTargetArn: !GetAtt NotifyDeadLetters.Arn, maxReceiveCount: 5 }

  NotifyUrgentQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-notify-urgent.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 150
      RedrivePolicy: { deadLetterTargetArn: !GetAtt NotifyDeadLetters.Arn, maxReceiveCount: 5 }

  NotifyDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-notify-dead.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  NotifyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt NotifyQueue.Arn, !GetAtt NotifyUrgentQueue.Arn]
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}notify-??????

  NotifyAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt NotifyRole.Arn
      KubernetesGroups: ["stanch:notify"]

  ConfigFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-config
      Description: Reports on SREWatches and policies
      Role: !GetAtt ConfigRole.Arn
      Timeout: 120
      MemorySize: 256
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt ConfigQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 2 }

  ConfigQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-config.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      VisibilityTimeout: 150
      RedrivePolicy: { deadLetterTargetArn: !GetAtt ConfigDeadLetters.Arn, maxReceiveCount: 5 }

  ConfigDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-config-dead.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  ConfigRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt ConfigQueue.Arn
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}config-??????

  ConfigAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt ConfigRole.Arn
      KubernetesGroups: ["stanch:config"]

  WebhookFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-webhook
      Description: Turns signed calls from a Git host or Alertmanager into messages
      Role: !GetAtt WebhookRole.Arn
      Timeout: 25
      MemorySize: 256
      ReservedConcurrentExecutions: !If [CapsWebhook, !Ref WebhookConcurrency, !Ref AWS::NoValue]
      Environment:
        Variables:
          STANCH_QUEUE_URL_PREFIX: !Sub https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/${AWS::StackName}-

  WebhookRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }
      ManagedPolicyArns: [!Ref FunctionAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt DetectQueue.Arn
                  - !GetAtt DetectUrgentQueue.Arn
                  - !GetAtt PolicyQueue.Arn
                  - !GetAtt PullRequestQueue.Arn
              - !If
                - IsEks
                - !Ref AWS::NoValue
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${KubeconfigSecretPrefix}webhook-??????

  WebhookAccess:
    Type: AWS::EKS::AccessEntry
    Condition: IsEks
    Properties:
      ClusterName: !Ref EksClusterName
      PrincipalArn: !GetAtt WebhookRole.Arn
      KubernetesGroups: ["stanch:webhook"]

  # The function checks each call's signature or token itself.
  WebhookUrl:
    Type: AWS::Lambda::Url
    Condition: HasWebhook
    Properties: { TargetFunctionArn: !GetAtt WebhookFunction.Arn, AuthType: NONE }

  WebhookUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: HasWebhook
    Properties:
      FunctionName: !Ref WebhookFunction
      Action: lambda:InvokeFunctionUrl
      Principal: "*"
      FunctionUrlAuthType: NONE

  WebhookInvokePermission:
    Type: AWS::Lambda::Permission
    Condition: HasWebhook
    Properties:
      FunctionName: !Ref WebhookFunction
      Action: lambda:InvokeFunction
      Principal: "*"
      InvokedViaFunctionUrl: true

  ForwarderAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # It reads each queue's attributes once, to fail at the start if it cannot reach one.
          - Effect: Allow
            Action: ["sqs:SendMessage", "sqs:GetQueueAttributes"]
            Resource:
              - !GetAtt DetectQueue.Arn
              - !GetAtt DetectUrgentQueue.Arn
              - !GetAtt TriageQueue.Arn
              - !GetAtt TriageUrgentQueue.Arn
              - !GetAtt InvestigateQueue.Arn
              - !GetAtt InvestigateUrgentQueue.Arn
              - !GetAtt PolicyQueue.Arn
              - !GetAtt PullRequestQueue.Arn
              - !GetAtt VerifyQueue.Arn
              - !GetAtt NotifyQueue.Arn
              - !GetAtt NotifyUrgentQueue.Arn
              - !GetAtt ConfigQueue.Arn

  ForwarderRole:
    Type: AWS::IAM::Role
    Properties:
      ManagedPolicyArns: [!Ref ForwarderAccess]
      AssumeRolePolicyDocument: !If
        - UsesIrsa
        # As text, because a condition's key holds a parameter.
        - !Sub |
          {
            "Version": "2012-10-17",
            "Statement": [{
              "Effect": "Allow",
              "Action": "sts:AssumeRoleWithWebIdentity",
              "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${ForwarderOidcProvider}"},
              "Condition": {"StringEquals": {
                "${ForwarderOidcProvider}:aud": "sts.amazonaws.com",
                "${ForwarderOidcProvider}:sub": "system:serviceaccount:stanch-system:stanch-forwarder"
              }}
            }]
          }
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: ["sts:AssumeRole", "sts:TagSession"]
              Principal: { Service: pods.eks.amazonaws.com }
              Condition:
                StringEquals:
                  aws:RequestTag/kubernetes-namespace: stanch-system
                  aws:RequestTag/kubernetes-service-account: stanch-forwarder

  ForwarderPodIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: !Ref EksClusterName
      Namespace: stanch-system
      ServiceAccount: stanch-forwarder
      RoleArn: !GetAtt ForwarderRole.Arn

  # Every SREWatch is looked at twice an hour, so the config queue is never idle for a whole one.
  SilentForwarderAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The forwarder has sent nothing for an hour. Run stanch doctor.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesSent
      Dimensions: [{ Name: QueueName, Value: !GetAtt ConfigQueue.QueueName }]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 4
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching

  DeadLetterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message failed five times. The functions' logs say why.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      Metrics:
        - { Id: worst, Expression: MAX(METRICS()) }
        - Id: detect
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt DetectDeadLetters.QueueName }]
        - Id: triage
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt TriageDeadLetters.QueueName }]
        - Id: investigate
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt InvestigateDeadLetters.QueueName }]
        - Id: policy
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt PolicyDeadLetters.QueueName }]
        - Id: pull_request
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt PullRequestDeadLetters.QueueName }]
        - Id: verify
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt VerifyDeadLetters.QueueName }]
        - Id: notify
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt NotifyDeadLetters.QueueName }]
        - Id: config
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt ConfigDeadLetters.QueueName }]

  QueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message has waited for over ten minutes. Run stanch doctor.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 600
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      Metrics:
        - { Id: worst, Expression: MAX(METRICS()) }
        - Id: detect
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt DetectQueue.QueueName }]
        - Id: triage
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt TriageQueue.QueueName }]
        - Id: investigate
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt InvestigateQueue.QueueName }]
        - Id: policy
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt PolicyQueue.QueueName }]
        - Id: pull_request
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt PullRequestQueue.QueueName }]
        - Id: verify
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt VerifyQueue.QueueName }]
        - Id: notify
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt NotifyQueue.QueueName }]
        - Id: config
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt ConfigQueue.QueueName }]

  # An alarm holds at most ten metrics.
  UrgentQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An urgent message has waited for over ten minutes. Run stanch doctor.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 600
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      Metrics:
        - { Id: worst, Expression: MAX(METRICS()) }
        - Id: detect
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt DetectUrgentQueue.QueueName }]
        - Id: triage
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt TriageUrgentQueue.QueueName }]
        - Id: investigate
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt InvestigateUrgentQueue.QueueName }]
        - Id: notify
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Maximum
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{ Name: QueueName, Value: !GetAtt NotifyUrgentQueue.QueueName }]

Outputs:
  HelmArguments:
    Description: Add these to helm install
    Value: !Sub
      - --set mode=lambda,aws.region=${AWS::Region},aws.roleArn=${Role},aws.queueUrlPrefix=https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/${AWS::StackName}- --set-string clusterName=${Name}
      - Role: !If [UsesIrsa, !GetAtt ForwarderRole.Arn, ""]
        Name: !If [HasClusterName, !Ref ClusterName, !If [IsEks, !Ref EksClusterName, !Ref AWS::StackName]]
  ForwarderPolicyArn:
    Description: For a forwarder that has neither Pod Identity nor IRSA, to attach to an identity of your own
    Value: !Ref ForwarderAccess
  LogGroup:
    Value: !Ref Logs
  WebhookUrl:
    Condition: HasWebhook
    Description: Followed by git or alertmanager
    Value: !GetAtt WebhookUrl.FunctionUrl
